// The strategy that decides which nodes to split and in what order, and its defaults.
#pragma once

#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "weald/training/node_expander.hpp"

namespace weald::detail {

/// A grower partitions nodes with `split_node`, each at most once, and gets their children with
/// `descend`. It then passes the nodes that it keeps to `add_split` or `add_leaf`, in preorder. A
/// partitioned node may still become a leaf.
using TreeGrower = std::function<void(const OpenNode& root, NodeExpander& expander)>;

class DepthFirstGrower {
 public:
  template <class Expander>
  void operator()(OpenNode node, Expander& expander) {
    while (true) {
      while (expander.split_node(node, decision_)) {
        expander.add_split(decision_);
        expander.descend(stack_.emplace_back(node), decision_, true);
        expander.descend(node, decision_, false);
      }
      expander.add_leaf(node, decision_);
      if (stack_.empty()) return;
      node = stack_.back();
      stack_.pop_back();
    }
  }

 private:
  std::vector<OpenNode> stack_;
  SplitDecision decision_;
};

/// Splits the node of the largest gain until the tree has `max_leaves` leaves.
struct BestFirstGrower {
  Index max_leaves;

  template <class Expander>
  [[gnu::noinline]] void operator()(const OpenNode& root, Expander& expander) const {
    struct QueuedSplit {
      OpenNode node;
      SplitDecision decision;
      Index left_child = 0;
    };
    std::vector<QueuedSplit> splits;
    // The negated index breaks ties, so that the order does not depend on the standard library.
    std::priority_queue<std::pair<double, Index>> queue;
    const auto enqueue = [&](const OpenNode& node) {
      QueuedSplit& split = splits.emplace_back(QueuedSplit{node, {}});
      if (expander.split_node(split.node, split.decision)) {
        queue.emplace(split.decision.gain, 1 - std::ssize(splits));
      }
    };
    enqueue(root);
    for (Index leaf_count = 1; leaf_count < max_leaves && !queue.empty(); ++leaf_count) {
      const Index parent = -queue.top().second;
      queue.pop();
      splits[parent].left_child = std::ssize(splits);
      for (const bool is_right : {false, true}) {
        OpenNode child = splits[parent].node;
        expander.descend(child, splits[parent].decision, is_right);
        enqueue(child);
      }
    }
    for (std::vector<Index> stack{0}; !stack.empty();) {
      const QueuedSplit& split = splits[stack.back()];
      stack.pop_back();
      if (split.left_child == 0) {
        expander.add_leaf(split.node, split.decision);
      } else {
        expander.add_split(split.decision);
        stack.insert(stack.end(), {split.left_child + 1, split.left_child});
      }
    }
  }
};

}  // namespace weald::detail
