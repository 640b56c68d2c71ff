#pragma once

#include <CLI/CLI.hpp>

// Texts that are made from the flags' own definitions, and so cannot go stale.

namespace hexcast::cli {

/// Markdown.
std::string reference_of(const CLI::App& app);

/// For bash or zsh.
std::string completion_script(const CLI::App& app, const std::string& shell);

/// A mistyped word comes first, as it may be why another seems to be missing.
std::string explain(const CLI::App& app, const std::vector<std::string>& words, const CLI::ParseError& error);

}  // namespace hexcast::cli
