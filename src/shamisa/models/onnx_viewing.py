"""The viewing rule and the halvings, in ONNX's text syntax.

The tracer would freeze the rule's branches at the example's size, so it is written out. It mirrors ``Viewing.of``.
"""

from shamisa.data.images.viewing import MIN_SIDE, Viewing

_BICUBIC = 'Resize<mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1>'
_NATIVE = """
    shrinks = Less(scale, unit)
    chosen = Where(shrinks, bounded, sides)
"""
_SCREEN = """
    kept = Equal(bounded, sides)
    roomy = Greater(sides, least)
    escapes = And(kept, roomy)
    shorter = Sub(bounded, unit)
    chosen = Where(escapes, shorter, bounded)
"""


def _viewing_size(viewing: Viewing) -> str:
    """Write the operators that compute ``size0``, the viewing size of ``images``."""
    return f"""
    budget = Constant<value = double {{{viewing.pixels}}}>()
    least = Constant<value = double {{{MIN_SIDE}}}>()
    most = Constant<value = double {{{viewing.pixels // MIN_SIDE}}}>()
    unit = Constant<value = double {{1}}>()
    black = Constant<value = float {{0}}>()
    white = Constant<value = float {{1}}>()
    one = Constant<value = int64 {{1}}>()
    two = Constant<value = int64 {{2}}>()
    leading = Shape<end = 2>(images)
    given = Shape<start = 2>(images)
    sides = Cast<to = 11>(given)
    area = ReduceProd(sides)
    ratio = Div(budget, area)
    fitting = Sqrt(ratio)
    largest = Constant<value = double {{{viewing.native_scale if viewing.size == "native" else viewing.pixels}}}>()
    scale = Min(fitting, largest)
    scaled = Mul(sides, scale)
    rounding = Constant<value = double {{0.000001}}>()
    nudged = Add(scaled, rounding)
    floored = Floor(nudged)
    lowest = Min(sides, least)
    raised = Max(floored, lowest)
    bounded = Min(raised, most)
    {_SCREEN if viewing.size == "screen" else _NATIVE}
    size0 = Cast<to = 7>(chosen)
"""


def pyramid_graph(viewing: Viewing, levels: int) -> str:
    """Write a graph from ``images`` to a copy, ``unchanged``, to ``view0`` at the viewing size, and to its halves."""
    lines = [_viewing_size(viewing), "unchanged = Identity(images)"]
    outputs = ["float[batch, 3, height, width] unchanged"]
    larger = "images"
    for k in range(levels):
        if k > 0:
            lines.append(f"odd{k} = Add(size{k - 1}, one)")
            lines.append(f"size{k} = Div(odd{k}, two)")
        lines.append(f"shape{k} = Concat<axis = 0>(leading, size{k})")
        lines.append(f"resized{k} = {_BICUBIC}({larger}, , , shape{k})")
        lines.append(f"view{k} = Clip(resized{k}, black, white)")
        outputs.append(f"float[batch, 3, height{k}, width{k}] view{k}")
        larger = f"view{k}"
    body = "\n".join(lines)
    return f"pyramid (float[batch, 3, height, width] images) => ({', '.join(outputs)}) {{{body}}}"
