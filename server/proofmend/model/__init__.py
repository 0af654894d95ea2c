"""The clients of the model providers. No other package imports their SDKs."""
