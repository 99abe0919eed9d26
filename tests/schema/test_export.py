import graphql

from consigne.resolvers.api import schema
from tests.support.processes import ROOT

EXPORTED = ROOT / "schema.graphql"


def test_the_exported_schema_is_current():
    assert EXPORTED.read_text().strip() == schema.as_str().strip(), "Run: consigne schema > schema.graphql"


def test_every_type_field_and_enum_value_is_described():
    undescribed = []
    for name, named in graphql.build_schema(EXPORTED.read_text()).type_map.items():
        if not name.startswith("__"):
            members = getattr(named, "fields", None) or getattr(named, "values", {})
            undescribed += [f"{name}.{key}" for key, member in {"": named, **members}.items() if not member.description]
    assert undescribed == []


def test_optional_arguments_show_no_null_default():
    assert "= null" not in EXPORTED.read_text()
