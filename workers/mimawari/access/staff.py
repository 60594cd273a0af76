"""A person who is signed in, and what they may do."""

from typing import Literal, get_args

from msgspec import Struct

from mimawari.errors import Rebuff
from mimawari.policy.site import Language
from mimawari.store.audit import EVERY_SITE

Role = Literal["reviewer", "lead", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may."""
Theme = Literal["light", "dark"]


class Forbidden(Rebuff):
    """The same whether or not the site exists."""

    def __init__(self) -> None:
        super().__init__("この操作を行う権限がありません。", "Your role on this site does not allow that.")


class Staff(Struct, frozen=True):
    name: str
    roles: dict[str, Role]
    """By site. A role on `EVERY_SITE` stands under that, and under each site there is."""
    has_password: bool = True
    language: Language | None = None
    theme: Theme | None = None
    blur: bool = False

    def may(self, role: Role, site: str) -> bool:
        return site in self.roles and ROLES.index(self.roles[site]) >= ROLES.index(role)

    def require(self, role: Role, site: str) -> None:
        if not self.may(role, site):
            raise Forbidden

    def sites(self, role: Role = "reviewer") -> list[str]:
        return sorted(site for site in self.roles if site != EVERY_SITE and self.may(role, site))
