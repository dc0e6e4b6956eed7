"""The estimators that users call, which tie the layers together."""
