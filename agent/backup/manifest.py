"""The archive: a ZIP file that holds the restored folder as it will be, and a manifest of it."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

FORMAT = 1
MANIFEST = "depthgate-backup.json"
STATE = "state"  # the state folder
SECRETS = "secrets"  # a folder


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or ".." in path.parts or str(path) != name or "\0" in name:
        raise ValueError("expected a plain path inside the folder")
    return name


MemberName = Annotated[str, AfterValidator(_inside)]


class Member(BaseModel):
    size_bytes: int = Field(ge=0)
    mode: int = Field(ge=0, le=0o777)
    modified_ns: int = Field(gt=-(2**63), lt=2**63)  # the store of recipes sorts by it


class Manifest(BaseModel):
    format: int
    station: str
    made_at: AwareDatetime
    station_file: MemberName
    first_free_id: int = Field(ge=1, lt=2**62)  # at `made_at`
    notes: list[str]  # what is not in the archive, and what to do about it
    members: dict[MemberName, Member]
