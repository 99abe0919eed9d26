from tests.engine.conftest import app, start, start_both  # noqa: F401
