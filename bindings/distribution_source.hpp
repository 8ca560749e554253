// The arguments that the collectors on forest weights share.
#pragma once

#include <memory>

#include "calls.hpp"

namespace weald::python {

/// Allocating scratch memory takes longer than predicting one row, so each thread caches its own.
class CachedWorkspaceQuery : public Query {
 public:
  /// Takes the workspace out of the cache, because a signal handler that runs during a progress
  /// report may predict on the same thread.
  explicit CachedWorkspaceQuery(const OwningQuery& owner) : Query(*owner) {
    if (rows() != 1) return;
    owned_ = cache ? std::move(cache) : std::make_unique<Workspace>();
    owned_->caches_one_row = true;
    workspace = owned_.get();
  }
  CachedWorkspaceQuery(const CachedWorkspaceQuery&) = delete;
  CachedWorkspaceQuery& operator=(const CachedWorkspaceQuery&) = delete;
  ~CachedWorkspaceQuery() {
    if (owned_) cache = std::move(owned_);
  }

 private:
  static inline thread_local std::unique_ptr<Workspace> cache;
  std::unique_ptr<Workspace> owned_;
};

/// Other responses under a model's forest weights.
class OwningResponseIndex {
 public:
  OwningResponseIndex(const Model& model, DoubleArray y)
      : model_(model.copy_without_attachments()),
        y_(std::move(y)),
        index_(model_.forest(), as_matrix_view(y_)) {
    model.require_capability(Capability::weights);
  }

  /// The responses of `owner` under another model's weights. They are sorted only once.
  OwningResponseIndex(const Model& model, const OwningResponseIndex* owner)
      : OwningResponseIndex(model, owner->y_) {
    index_.share_sorted(owner->index_);
  }

  [[nodiscard]] const ResponseIndex& index() const { return index_; }

 private:
  Model model_;
  DoubleArray y_;
  ResponseIndex index_;
};

/// The arguments of every collector on distributions. A null `y` selects the model's own.
struct DistributionSource {
  const Model& model;
  const OwningQuery& query;
  const OwningResponseIndex* y;

  [[nodiscard]] const ResponseIndex& get_responses() const {
    model.validate_query(*query, y != nullptr ? Capability::weights : Capability::distribution);
    return y != nullptr ? y->index() : model.state().predictor->get_responses();
  }

  /// Returns an array of rows × `shape` that `collect(distribution, query, context, out)` fills.
  template <class Collect>
  DoubleArray fill_array(std::vector<Index> shape, const CallRunner& run,
                         const Collect& collect) const {
    const ResponseIndex& responses = get_responses();
    shape.insert(shape.begin(), query.rows());
    return run.fill_array(std::move(shape), [&](const Context& context, double* out) {
      const CachedWorkspaceQuery cached(query);
      collect(y != nullptr ? Distribution{responses} : model.compute_distribution(cached, context),
              cached, context, out);
    });
  }
};

}  // namespace weald::python
