"""The settings that let an application's own users in."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, Field, field_validator, model_validator
from pydantic_settings import NoDecode

from consigne.models.values import Role


class SignInSettings(BaseModel):
    jwks_url: str | None = Field(
        None, pattern=r"^https?://\S+$", description="Accepts JWTs that are signed with a key from this address."
    )
    jwt_issuer: str | None = Field(None, description="The `iss` that such a JWT must have.")
    jwt_audience: str | None = Field(None, description="The `aud` that such a JWT must have.")
    jwt_groups_claim: str = Field("groups", description="The claim that lists a user's groups.")
    jwt_roles: Annotated[dict[str, Role], NoDecode] = Field(
        {}, description="Roles for groups, as leads=MEMBER,platform=ADMIN. Everyone else is a REQUESTER."
    )
    jwks_seconds: float = Field(300, gt=0, description="How long the keys are trusted before they are read again.")
    recheck_seconds: float = Field(30, gt=0, description="How often an open stream's JWT or session is checked again.")

    @field_validator("jwt_roles", mode="before")
    @classmethod
    def _from_pairs(cls, given: str | Mapping[str, str]) -> Mapping[str, str]:
        if not isinstance(given, str):
            return given
        pairs = [pair.rpartition("=") for pair in given.split(",") if pair.strip()]
        if not all(group.strip() for group, _, _ in pairs):
            raise ValueError(f"give a role for each group, such as leads=MEMBER,platform=ADMIN; got {given}")
        return {group.strip(): role.strip().upper() for group, _, role in pairs}

    @model_validator(mode="after")
    def _with_all_three_or_none(self) -> Self:
        needed = {"JWKS_URL": self.jwks_url, "JWT_ISSUER": self.jwt_issuer, "JWT_AUDIENCE": self.jwt_audience}
        if any(needed.values()) and (missing := [f"CONSIGNE_{name}" for name, value in needed.items() if not value]):
            raise ValueError(f"to accept JWTs, also set {' and '.join(missing)}")
        return self
