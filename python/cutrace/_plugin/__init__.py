"""The parts of the pytest plugin that only a traced session, or one with `--cutrace`, loads."""
