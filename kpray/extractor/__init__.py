"""A trained model on disk: saving it, loading it, and predicting keyphrases with it."""
