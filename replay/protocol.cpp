#include "replay/protocol.hpp"

#include "base/json.hpp"

namespace reprise::replay {

std::vector<std::string> texts_of(const std::vector<Bytes>& words) {
  std::vector<std::string> texts;
  texts.reserve(words.size());
  for (const Bytes& word : words) texts.emplace_back(text_of(word));
  return texts;
}

std::string to_line(const Job& job) { return json_text(encode(job)); }
std::string to_line(const Message& message) { return json_text(encode(message)) + '\n'; }
Job parse_job(std::string_view line) { return decoded<Job>(Json::parse(line)); }
Message parse_message(std::string_view line) { return decoded<Message>(Json::parse(line)); }

}  // namespace reprise::replay
