#include "cli/verbs/manual.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "base/shell.hpp"
#include "cli/verbs/verbs.hpp"

namespace reprise::cli {
namespace {

Usage usage_of(const Verb& verb) { return CommandLine::usage_of(verb.run); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string unwrapped(const std::string& help) { return replaced(help, "\n", " "); }

// ---- The man page

// \& keeps a line that starts with a dot from being a request.
std::string roff(std::string_view text) {
  return "\\&" + replaced(replaced(replaced(std::string{text}, "\\", "\\e"), "-", "\\-"), "'", "\\(aq");
}

// Indented lines are examples, and stay as they are.
void print_paragraphs(std::string_view text) {
  std::istringstream lines{std::string{text}};
  fmt::print(".PP\n");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  ")) {
      fmt::print(".EX\n{}\n.EE\n", roff(line));
    } else {
      fmt::print("{}\n", line.empty() ? ".PP" : roff(line));
    }
  }
}

void print_man_page() {
  fmt::print(".TH REPRISE 1 \"\" \"reprise {}\"\n.SH NAME\nreprise \\- {}\n", REPRISE_VERSION, kPurpose);
  fmt::print(".SH SYNOPSIS\n.B reprise\n.I COMMAND\n.RI [ OPTIONS ]\n.SH DESCRIPTION\n");
  for (const Verb& verb : verbs()) fmt::print(".TP\n.B {}\n{}\n", verb.name, roff(verb.job));
  print_paragraphs(kOverview);
  fmt::print(".SH COMMANDS\n");
  for (const Verb& verb : verbs()) {
    const Usage usage = usage_of(verb);
    fmt::print(".SS \"{}\"\n{}\n", roff(usage.synopsis), roff(unwrapped(usage.description)));
    for (const Usage::Option& option : usage.options)
      fmt::print(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(fmt::format("{}", fmt::join(option.names, ", "))),
                 roff(option.placeholder), roff(unwrapped(option.help)));
    print_paragraphs(usage.footer);
  }
}

// ---- The reference of the manual

void print_markdown() {
  fmt::print("# Commands\n\n`reprise manual markdown` prints this page, from the same source as `--help`.\n");
  fmt::print("[Arguments and results](results.md) explains how to type launches, sizes and times.\n");
  for (const Verb& verb : verbs()) {
    const Usage usage = usage_of(verb);
    fmt::print("\n## {}\n\n`{}`\n\n{}\n\n| Option | Meaning |\n| --- | --- |\n", verb.name, usage.synopsis,
               usage.description);
    for (const auto& [names, placeholder, help] : usage.options)
      if (names[0] != "-h")
        fmt::print("| `{}{}` | {} |\n", fmt::join(names, "`, `"), placeholder.empty() ? "" : " " + placeholder,
                   replaced(replaced(unwrapped(help), "|", "\\|"), "*", "\\*"));
    fmt::print("\n```text\n{}\n```\n", usage.footer);
  }
}

// ---- Completion. Whatever is neither a command nor an option is left to the shell, which offers files.

Words option_names(const Verb& verb) {
  Words names;
  for (const Usage::Option& option : usage_of(verb).options)
    std::ranges::copy_if(option.names, std::back_inserter(names), [](const auto& name) { return name[0] == '-'; });
  return names;
}

void print_bash() {
  Words names;
  std::string cases;
  for (const Verb& verb : verbs()) {
    names.emplace_back(verb.name);
    cases += fmt::format("      {}) words='{}' ;;\n", verb.name, fmt::join(option_names(verb), " "));
  }
  fmt::print(R"(_reprise() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  if ((COMP_CWORD == 1)); then
    words='{} --help --version'
  elif [[ $word == -* && " ${{COMP_WORDS[*]:0:COMP_CWORD}} " != *' -- '* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _reprise reprise
)",
             fmt::join(names, " "), cases);
}

void print_zsh() {
  std::string commands;
  std::string cases;
  for (const Verb& verb : verbs()) {
    commands += fmt::format("    {}\n", shell_word(fmt::format("{}:{}", verb.name, verb.job)));
    cases += fmt::format("    {}) choices=(\n", verb.name);
    for (const Usage::Option& option : usage_of(verb).options)
      for (const std::string& name : option.names)
        if (name[0] == '-') cases += fmt::format("      {}\n", shell_word(name + ":" + unwrapped(option.help)));
    cases += "    ) ;;\n";
  }
  fmt::print(R"(#compdef reprise
local -a choices
if ((CURRENT == 2)); then
  choices=(
{}  )
  _describe command choices
elif [[ $words[CURRENT] == -* && $words[(i)--] -ge CURRENT ]]; then
  case $words[2] in
{}  esac
  _describe option choices
else
  _files
fi
)",
             commands, cases);
}

}  // namespace

int manual_verb(const Words& words) {
  std::string form;
  CommandLine line{
      "manual",
      "Print the man page, the reference as Markdown, or the script that completes commands and options in a shell.",
      R"(Examples:
  reprise manual man | man -l -
  source <(reprise manual bash))"};
  line.required("FORM", form, "man, markdown, bash or zsh");
  if (!line.parse(words)) return 0;
  const std::map<std::string, void (*)()> forms{
      {"man", &print_man_page}, {"markdown", &print_markdown}, {"bash", &print_bash}, {"zsh", &print_zsh}};
  if (!forms.contains(form)) fail("'{}' is not a form; type man, markdown, bash or zsh", form);
  forms.at(form)();
  return 0;
}

}  // namespace reprise::cli
