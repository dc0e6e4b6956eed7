import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "demand":
            item.add_marker(pytest.mark.filterwarnings("ignore::covercast.DataWarning", "error::RuntimeWarning"))
