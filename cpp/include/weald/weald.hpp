// weald: distributional, generalized and classic random forests. Start at forests/fit.hpp.
#pragma once

#include "weald/data/as_matrix.hpp"
#include "weald/explain/permutation.hpp"
#include "weald/explain/projected.hpp"
#include "weald/explain/shap.hpp"
#include "weald/forests/registry.hpp"
#include "weald/io/file.hpp"
#include "weald/model/flat_tree_ensemble.hpp"
#include "weald/model/merge.hpp"
#include "weald/model/model.hpp"
#include "weald/prediction/joint.hpp"
#include "weald/prediction/paths.hpp"
#include "weald/tree/summaries.hpp"
