"""The one solver for every model whose likelihood takes more than a GLM's single linear predictor."""
