"""The smoke test that `infra/smoke` runs."""
