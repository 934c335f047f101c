"""The `sparkplug` section of the station file."""

from typing import Annotated

from pydantic import Field

from ..section import ProtocolSection

TopicLevel = Annotated[str, Field(pattern=r"^[^/+#\x00-\x1f]+$", max_length=64)]


class SparkplugSettings(ProtocolSection):
    can_select_product = False

    group: TopicLevel = Field("depthgate", description="The group id")
    node: TopicLevel | None = Field(None, description="The edge node id; the station's name unless given")
