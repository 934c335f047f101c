"""What every section of the station file has in common."""

from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ProtocolSection(Section):
    """The section of a PLC protocol. The class variables say what the protocol can do; they are not keys."""

    can_select_product: ClassVar[bool] = True
    # True if the PLC polls for results and acknowledges each, so that a new one must wait behind an unread one.
    acknowledges_each_result: ClassVar[bool] = False


def beside_file(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the station file's folder, which the loader passes as context."""
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


FilePath = Annotated[Path, AfterValidator(beside_file)]
