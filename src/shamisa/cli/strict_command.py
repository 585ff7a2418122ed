"""Rejection of repeated options, of which Typer would silently use the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption


class StrictCommand(TyperCommand):
    """A command whose single-value options may be given only once."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse ``args``, and raise a usage error if they repeat a single-value option."""
        # The parser consumes the list that it is given.
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                ctx.fail(f"{option.opts[0]} accepts one value, got {count}")
        return super().parse_args(ctx, args)
