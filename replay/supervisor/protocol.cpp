#include "replay/supervisor/protocol.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.hpp"

namespace reprise::replay {

std::vector<std::string> texts_of(const std::vector<Bytes>& words) {
  std::vector<std::string> texts;
  texts.reserve(words.size());
  for (const Bytes& word : words) texts.emplace_back(text_of(word));
  return texts;
}

std::vector<Bytes> bytes_of_each(const std::vector<std::string>& texts) {
  std::vector<Bytes> words;
  words.reserve(texts.size());
  for (const std::string& text : texts) words.push_back(copy_of(bytes_of(text)));
  return words;
}

void Channel::send(std::string_view line) const {
  for (ssize_t sent = 0; !line.empty() && sent >= 0; line.remove_prefix(std::max<ssize_t>(sent, 0)))
    sent = TEMP_FAILURE_RETRY(::send(socket_.descriptor(), line.data(), line.size(), MSG_NOSIGNAL));
}

std::optional<std::string> Channel::receive(std::optional<std::chrono::milliseconds> timeout) {
  std::size_t newline = received_.find('\n');
  while (newline == std::string::npos) {
    pollfd readable{socket_.descriptor(), POLLIN, 0};
    // However long the process is stopped for, as by Ctrl-Z, that uses up one step.
    constexpr std::chrono::milliseconds kStep{20};
    if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout ? static_cast<int>(kStep.count()) : -1)) == 0) {
      timeout.value() -= kStep;
      if (timeout.value().count() < 0) return std::nullopt;
      continue;
    }
    std::array<char, 1 << 14> block{};
    const ssize_t count = TEMP_FAILURE_RETRY(read(socket_.descriptor(), block.data(), block.size()));
    ended_ = count <= 0;
    if (ended_) return std::nullopt;
    received_.append(block.data(), count);
    newline = received_.find('\n', received_.size() - count);
  }
  std::string line = received_.substr(0, newline);
  received_.erase(0, newline + 1);
  return line;
}

std::string to_line(const Job& job) { return json_text(encode(job)) + '\n'; }
std::string to_line(const Message& message) { return json_text(encode(message)) + '\n'; }
Job parse_job(std::string_view line) { return decoded<Job>(Json::parse(line)); }
Message parse_message(std::string_view line) { return decoded<Message>(Json::parse(line)); }

}  // namespace reprise::replay
