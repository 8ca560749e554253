"""Random forests and extra-trees, with the parameters of scikit-learn."""
