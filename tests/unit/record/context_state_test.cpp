#include "record/snapshots/context_state.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace reprise::interpose {
namespace {

using enum ContextState::Event;
using enum ContextState::Phase;

ContextState state_after(std::initializer_list<ContextState::Event> events, ContextState state = {}) {
  for (const ContextState::Event event : events) state = transition(state, event);
  return state;
}

std::vector<ContextState> all_states() {
  std::vector<ContextState> states;
  for (const ContextState::Phase phase : {recording, released, polling, timed_out, failed})
    for (int flags = 0; flags < 8; ++flags)
      states.push_back({phase, (flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0});
  return states;
}

TEST(ContextState, NothingUndoesAFaultOrATimeout) {
  for (const ContextState state : all_states()) {
    for (const auto event :
         {unrecorded_work, outside_write, before_begun, before_queued, release, wait, resume, timeout}) {
      EXPECT_EQ(transition(state, event).is_over(), state.is_over() || event == timeout);
      EXPECT_EQ(transition(state, event).phase == failed, state.phase == failed);
    }
    EXPECT_EQ(transition(state, fault).phase, failed);
  }
}

TEST(ContextState, NoWriteIsForgottenBeforeASnapshotHasSeenIt) {
  for (const ContextState state : all_states()) {
    for (const auto write : {unrecorded_work, outside_write})
      for (const auto between : {release, wait, resume, timeout, fault})
        EXPECT_TRUE(state_after({write, between, before_begun}, state).has_unrecorded_work);
    EXPECT_TRUE(state_after({before_begun, outside_write, before_queued, before_begun}, state).has_unrecorded_work);
    EXPECT_FALSE(state_after({before_begun, before_queued, before_begun}, state).has_unrecorded_work);
  }
}

TEST(ContextState, OneLaunchWaitsAfterEachReleaseAndThenAllMemoryIsNew) {
  EXPECT_EQ(state_after({wait, resume}), ContextState{});
  EXPECT_EQ(state_after({release, wait}).phase, polling);
  EXPECT_EQ(state_after({release, wait, release}).phase, released);
  EXPECT_EQ(state_after({release, wait, resume}), (ContextState{recording, true, false, true}));
  EXPECT_TRUE(state_after({release, resume, release}).is_restarted);
  EXPECT_EQ(state_after({release, resume, before_begun, before_queued}), ContextState{});
}

}  // namespace
}  // namespace reprise::interpose
