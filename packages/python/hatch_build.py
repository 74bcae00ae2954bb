"""Tags the wheel for this platform and for every version of Python, since it holds a program."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class PlatformTag(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A plain `linux_` tag does not say which glibc the binary needs.
        platform = next(tag for tag in platform_tags() if not tag.startswith("linux_"))
        build_data.update(tag=f"py3-none-{platform}", pure_python=False)
