import pytest

from spamd.people import person
from spamd.settings import Mail

ALIASES = {"Sales@example.org": "Ann@example.org", "@example.net": "@example.org", "@bob.example": "bob"}
ALIASES |= {"cy": "Cy", "postmaster": "cy"}


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("<Ann+shop+2@Example.ORG>", "ann@example.org"),
        ("sales+eu@example.org", "ann@example.org"),
        ("ann@example.net", "ann@example.org"),
        ("anything@bob.example", "bob"),
        ("Bob+lists", "bob"),
        ("+4912345@example.org", "+4912345@example.org"),
        ("CY+a", "Cy"),
        ("postmaster", "Cy"),
        ("", ""),
    ],
)
def test_a_persons_addresses_have_one_name(address, name):
    assert person(address, Mail(aliases=ALIASES)) == name
