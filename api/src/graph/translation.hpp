#pragma once

#include "graph/functions.hpp"
#include "graph/model.hpp"

namespace tonnage::graph {

/// What a Translator works with: one node's attributes, and its inputs at concrete shapes.
///
/// A translator may ask any value for its contents. If the host lacks them, it is run again from
/// the start once they are read back. It throws InvalidModel or Unsupported, to which the tracer
/// adds the node's name and type.
class Translation {
 public:
  virtual ~Translation() = default;

  virtual const SourceNode& node() const = 0;
  virtual Builder& builder() = 0;

  int version() const { return node().version; }
  int InputCount() const { return static_cast<int>(node().inputs.size()); }
  int OutputCount() const { return static_cast<int>(node().outputs.size()); }

  /// Throws InvalidModel if the input is absent.
  Value Input(int index);
  /// An absent value if the input is.
  virtual Value OptionalInput(int index) = 0;
  std::vector<Value> Inputs();
  /// An output that the node lacks is ignored.
  virtual void SetOutput(int index, Value value) = 0;
  void SetOutput(Value value) { SetOutput(0, value); }
  /// Whether anything reads this output.
  virtual bool NeedsOutput(int index) const = 0;

  /// The extents of a value as i64, marked varying in a dynamic network.
  virtual Value ShapeOf(Value value) = 0;

  /// For a result whose size depends on data. `compute` emits the op and gives its results, padded
  /// to their upper bound, then last an integer scalar: how many entries along `axis` are real. It
  /// runs once only, and the results come back cut to that count.
  virtual std::vector<Value> Counted(int axis,
                                     const std::function<std::vector<Value>()>& compute) = 0;

  /// Attributes. Without a fallback, a missing one throws InvalidModel.
  bool Has(std::string_view name) const;
  std::int64_t Int(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  double Float(std::string_view name, std::optional<double> fallback = {}) const;
  bool Flag(std::string_view name, bool fallback = false) const;
  std::string Text(std::string_view name, const char* fallback = nullptr) const;
  Constant Tensor(std::string_view name) const;
  /// A missing list is empty.
  std::vector<std::int64_t> IntList(std::string_view name) const;
  std::vector<double> FloatList(std::string_view name) const;
  std::vector<std::string> TextList(std::string_view name) const;
};

/// The nodes with no translator that an output depends on, in bodies too.
std::vector<const SourceNode*> UnsupportedNodes(const Model& model);
/// Throws Unsupported, listing all their types, if there are any.
void RequireSupportedOps(const Model& model);

}  // namespace tonnage::graph
