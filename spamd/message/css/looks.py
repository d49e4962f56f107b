"""How an element looks, from its parent's look and its own values; and whether its text can be seen."""

from itertools import chain
from typing import NamedTuple

from spamd.message.css.declarations import SIDES, Values
from spamd.message.css.values import FONT_PIXELS, SCREEN_PIXELS, Colour, Token, colour, length, significant, split, word
from spamd.message.hints import NEAR
from spamd.message.states import GONE, INVISIBLE, SHOWN, TINY, UNREADABLE

INHERITED = frozenset({"color", "background-color", "background-image", "font-size", "visibility"})
"""The properties that act on text whatever its box."""
_TINY_PIXELS = 4
"""No font, and no box that cuts its content off, can be read at this size."""
_FAR_LEFT, _FAR_UP, _FAR_AWAY = -500, -200, 3000
_BLURRED_PIXELS = 5
_BLACK = (0, 0, 0, 1)
_NO_BOX = ("inline", "contents", "table", "table-row", "table-cell", "table-row-group")


class Look(NamedTuple):
    """What an element passes on to its children."""

    gone: bool = False
    visible: bool = True
    ink: Colour = _BLACK
    fill: Colour | str | None = None
    """What letters are painted with instead of the ink."""
    outline: Colour | str | None = None
    ground: Colour | None = (1, 1, 1, 1)
    """None behind an image."""
    opacity: float = 1
    font: float = FONT_PIXELS
    scale: float = 1
    line: float = 1
    """The height of a line, in font sizes."""
    indented_away: bool = False

    @property
    def state(self) -> int:
        if self.gone:
            return GONE
        if not self.visible or self.opacity * 255 <= NEAR:
            return INVISIBLE
        if self.font * self.scale <= _TINY_PIXELS or self.indented_away:
            return TINY
        return SHOWN if self._stands_out(self.fill or self.ink) or self._stands_out(self.outline) else UNREADABLE

    def _stands_out(self, paint: Colour | str | None) -> bool:
        if paint == "currentcolor":
            paint = self.ink
        if not isinstance(paint, tuple):
            return paint is not None
        ground = self.ground
        contrast = max(abs(paint[0] - ground[0]), abs(paint[1] - ground[1]), abs(paint[2] - ground[2])) if ground else 1
        return contrast * paint[3] * self.opacity * 255 > NEAR + 0.5


def look_of(parent: Look, values: Values, in_svg: bool) -> Look:
    if parent.gone or not values:
        return parent
    get = values.get
    font = _size(get("font-size"), parent.font, parent.font, parent.font)
    ink = values["color"] if isinstance(get("color"), tuple) else parent.ink
    ground = parent.ground
    for layer in get("background-color"), get("background-image"):
        if layer:
            ground = _over(ink if layer == "currentcolor" else layer, ground)
    look = parent._replace(
        visible=get("visibility") == "visible" if get("visibility") else parent.visible,
        ink=ink,
        ground=ground,
        font=font,
    )
    if values.keys() <= INHERITED:
        return look
    fill, outline = (get("fill") if in_svg else get("text-fill-color")) or parent.fill, parent.outline
    if get("background-clip") == "text":
        look, outline = look._replace(ground=parent.ground), ground or "image"
    if shadow := get("text-shadow"):
        outline = next(filter(None, map(colour, shadow)), None if word(shadow[0]) else "currentcolor")
    opacity = _share(get("opacity")) * _share(get("fill-opacity") if in_svg else None)
    for effect, arguments in _functions(get("filter")):
        opacity *= _share(arguments[0]) if effect == "opacity" else 1
        opacity *= not (effect == "blur" and _size(arguments[0], font) >= _BLURRED_PIXELS)
    line = get("line-height")
    lines = _size(line, 1, 1, 1) if line and line.type == "number" else _size(line, font, font, font) / max(font, 1)
    scale, right, down = _transformed(values, font)
    look = look._replace(
        fill=fill,
        outline=(get("stroke") if in_svg else None) or outline,
        opacity=parent.opacity * opacity,
        scale=parent.scale * scale,
        line=lines if line else parent.line,
    )
    is_box = get("display") not in (None, *_NO_BOX) or _lifted(values) or get("float") in ("left", "right")
    if get("text-indent") and (is_box or get("display") == "table-cell"):
        look = look._replace(indented_away=not _FAR_LEFT < _size(get("text-indent"), font) < _FAR_AWAY)
    if in_svg:
        right, down = right + _size(get("x"), font), down + _size(get("y"), font)
    return look._replace(
        gone=get("display") in ("none", "table-column", "table-column-group")
        or _off_screen(values, font, right, down, is_box)
        or _clipped(values, font)
        or (is_box and (get("content-visibility") == "hidden" or _cut_off(values, look)))
    )


def _size(token: Token, em: float, whole: float = SCREEN_PIXELS, default: float = 0) -> float:
    size = length(token, em, whole) if token else None
    return default if size is None else size


def _share(token: Token) -> float:
    return min(max(_size(token, 1, 1, 1), 0), 1)


def _over(layer: Colour | str, ground: Colour | None) -> Colour | None:
    if isinstance(layer, str) or (ground is None and layer[3] < 1):
        return None
    red, green, blue = (layer[at] * layer[3] + (ground or layer)[at] * (1 - layer[3]) for at in range(3))
    return red, green, blue, 1


def _functions(tokens: list[Token] | None) -> list[tuple[str, list[Token]]]:
    calls = [
        (word(each), list(chain(*split(each.arguments[:100])))) for each in tokens or () if each.type == "function"
    ]
    return [call for call in calls if call[1]]


def _lifted(values: Values) -> bool:
    return values.get("position") in ("absolute", "fixed")


def _transformed(values: Values, font: float) -> tuple[float, float, float]:
    """The factor by which the narrower side shrinks, and the move to the right and down."""
    scale, right, down = _size(values.get("zoom"), 1, 1, 1) or 1, 0.0, 0.0
    own = [(name, values[name]) for name in ("scale", "translate") if values.get(name)]
    for name, arguments in _functions(values.get("transform")) + own:
        if name.startswith("scale") and name != "scalez":
            scale *= min(abs(_size(each, 1, 1, 1)) for each in arguments[:2])
        elif name == "matrix" and len(arguments) == 6:
            a, b, c, d, e, f = (_size(each, 1) for each in arguments)
            scale, right, down = scale * abs(a * d - b * c) / (max(map(abs, (a, b, c, d))) or 1), right + e, down + f
        elif name in ("rotatex", "rotatey") and abs(_size(arguments[0], 1) % 180 - 90) < 5:
            scale = 0
        elif name.startswith("translate") and name != "translatez":
            # A percentage is of the element's own size, which is not known. Layouts centre with 50%.
            moves = [0.0] * (name == "translatey") + [_size(each, font, 100) for each in arguments] + [0.0]
            right, down = right + moves[0], down + moves[1]
    return scale, right, down


def _off_screen(values: Values, font: float, right: float, down: float, is_box: bool) -> bool:
    if values.get("position") not in (None, "static", "sticky"):
        up, from_right, from_bottom, left = (_size(values.get(side), font) for side in SIDES)
        right, down = right + (left or -from_right), down + (up or -from_bottom)
    right += _size(values.get("margin-left"), font)
    # A block in the flow is pulled over what comes before it, and layouts do so by a few hundred pixels.
    down += _size(values.get("margin-top"), font) * (1 if _lifted(values) else 0.4) * is_box
    return not (_FAR_LEFT < right < _FAR_AWAY and _FAR_UP < down < _FAR_AWAY)


def _clipped(values: Values, font: float) -> bool:
    for shape, edges in _functions(values.get("clip")) if _lifted(values) else ():
        if shape == "rect" and len(edges) == 4:
            autos = 0, SCREEN_PIXELS, SCREEN_PIXELS, 0
            top, right, bottom, left = (_size(edge, font, 0, auto) for edge, auto in zip(edges, autos, strict=True))
            return min(bottom - top, right - left) <= _TINY_PIXELS
    for token in values.get("clip-path") or ():
        if token.type != "function" or not (arguments := significant(token.arguments[:100])):
            continue
        sizes = [_size(each, font, default=SCREEN_PIXELS / 4) for each in arguments if each.type != "literal"] or [0]
        if word(token) == "inset":
            top, right, bottom, left = (sizes * 4)[:4] if len(sizes) != 3 else (*sizes, sizes[1])
            return max(top + bottom, left + right) >= SCREEN_PIXELS - _TINY_PIXELS
        if word(token) in ("circle", "ellipse"):
            return sizes[0] <= _TINY_PIXELS
        if word(token) == "polygon":
            return any(max(axis) - min(axis) <= _TINY_PIXELS for axis in (sizes[::2], sizes[1::2]) if axis)
    return False


def _cut_off(values: Values, look: Look) -> bool:
    overflows = {values.get("overflow-x"), values.get("overflow-y")} - {None, "visible"}
    if not overflows and values.get("contain") in (None, "none"):
        return False
    for side, padding in ("width", "padding-right"), ("height", "padding-bottom"):
        lines = look.line * look.font if side == "height" and look.line * look.font < 2 <= look.font else SCREEN_PIXELS
        size = min(
            _size(values.get(side), look.font, default=lines),
            _size(values.get(f"max-{side}"), look.font, default=SCREEN_PIXELS),
        )
        if (
            max(size, _size(values.get(f"min-{side}"), look.font)) + _size(values.get(padding), look.font)
            <= _TINY_PIXELS
        ):
            return True
    return False
