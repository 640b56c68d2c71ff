#pragma once

#include "hexcast/sessions/program_session.h"

namespace hexcast::sessions {

/// The methods of a .pte as one session. Each sample goes to the method whose inputs have its shapes. A method is
/// loaded when its first sample comes.
class MethodChooser : public Session {
 public:
  using Open = std::function<std::unique_ptr<ProgramSession>(const std::string& method)>;

  /// Without the name of a `method`, it chooses among those that hexcast built together. Their inputs must then differ
  /// in nothing but their sizes. Any other file runs its main method.
  MethodChooser(const Path& path, const pte::Program& program, const std::string& method, std::string place, Open open);

  /// An axis is dynamic if the methods differ in its size.
  std::vector<formats::InputSpec> inputs() const override { return inputs_; }
  void expect(size_t count, const std::function<Tensors(size_t)>& read) override;
  Tensors run(const Tensors& sample) override { return session_of(method_for(sample)).run(sample); }
  std::string place() const override { return place_; }

  const std::string& method_for(const Tensors& sample) const;
  /// The sessions that were loaded so far, by method.
  const std::map<std::string, std::unique_ptr<ProgramSession>>& loaded() const { return sessions_; }

 private:
  struct Choice {
    pte::Facts facts;
    std::vector<formats::InputSpec> inputs;

    bool fits(const Tensors& sample) const;
  };

  ProgramSession& session_of(const std::string& method);
  void merge_inputs();
  std::string describe_choices() const;

  Path path_;
  std::string place_;
  Open open_;
  std::vector<Choice> choices_;
  std::vector<formats::InputSpec> inputs_;
  std::map<std::string, std::unique_ptr<ProgramSession>> sessions_;
};

}  // namespace hexcast::sessions
