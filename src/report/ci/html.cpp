#include "report/ci/check_report.hpp"
#include "report/text.hpp"

// The files of report/page.
extern "C" const char reprise_page_html[];
extern "C" const char reprise_page_css[];
extern "C" const char reprise_common_js[];
extern "C" const char reprise_details_js[];
extern "C" const char reprise_modules_js[];
extern "C" const char reprise_page_js[];
extern "C" const char reprise_plot_js[];
extern "C" const char reprise_table_js[];

namespace reprise::report {
namespace {

// Without a '<', no text can end the element that holds the data.
std::string script_text(const Json& json) {
  std::string text;
  for (const char letter : json_text(json))
    text += letter == '<' ? std::string_view{"\\u003c"} : std::string_view{&letter, 1};
  return text;
}

Json launch_json(const CheckedLaunch& launch, std::size_t kernel) {
  Json object{
      {"id", to_string(launch.id)}, {"kernel", kernel}, {"status", launch.status}, {"level", name_of(launch.level)}};
  if (!launch.role.empty()) object["role"] = launch.role;
  if (!launch.reason.empty()) object["reason"] = launch.reason;
  if (!launch.origin.ranges.empty()) object["ranges"] = launch.origin.ranges;
  if (const std::string site = site_text(launch.origin); !site.empty()) object["site"] = site;
  if (launch.origin.site.module) object["module"] = *launch.origin.site.module;
  if (!launch.explanation.empty()) object["lines"] = launch.explanation;
  for (const diff::Difference& difference : launch.differences) {
    Json shown{{"place", buffer_text(difference)}, {"count", difference.count}};
    if (difference.place && difference.place->index) shown["index"] = *difference.place->index;
    shown["map"] = {{"bin", difference.map.bin}, {"counts", difference.map.counts}};
    if (const auto& values = difference.values) {
      shown["values"] = encode(*values);
      shown["values"]["histogram"] = values->histogram;
    }
    object["differences"].push_back(std::move(shown));
  }
  return object;
}

// The launches are written one by one, since there may be hundreds of thousands.
void write_data(std::ostream& out, const CheckReport& check) {
  std::unordered_map<std::string_view, std::size_t> indexes;
  Json kernels = Json::array();
  out << R"({"launches":[)";
  for (const CheckedLaunch& launch : check.launches) {
    const auto [entry, is_new] = indexes.try_emplace(launch.symbol, kernels.size());
    if (is_new) kernels.push_back({{"name", demangle(launch.symbol)}, {"short_name", short_name(launch.symbol)}});
    out << (&launch == check.launches.data() ? "\n" : ",\n") << script_text(launch_json(launch, entry->second));
  }
  const Json rest{{"title", check.command},     {"exit_status", static_cast<int>(check.status)},
                  {"headline", check.headline}, {"notes", check.notes},
                  {"sides", check.sides},       {"kernels", kernels}};
  out << "]," << script_text(rest).substr(1);
}

}  // namespace

void write_html(std::ostream& out, const CheckReport& check) {
  std::string_view page = reprise_page_html;
  const auto copy_up_to = [&](std::string_view mark) {
    const std::size_t at = page.find(mark);
    out << page.substr(0, at);
    page.remove_prefix(at + mark.size());
  };
  copy_up_to("/*STYLE*/");
  out << reprise_page_css;
  copy_up_to("/*DATA*/");
  write_data(out, check);
  copy_up_to("/*SCRIPT*/");
  out << reprise_common_js << reprise_details_js << reprise_modules_js << reprise_page_js << reprise_plot_js
      << reprise_table_js << page;
}

}  // namespace reprise::report
