"""Redraw the pictures in docs/layouts.md: `python docs/pictures/regenerate.py`."""

from pathlib import Path

from restride.shapes import partition
from restride.shapes.pictures import draw_svg

PICTURES = {
    "padded": "f32[2,3]{0,1:pad(3,5)}",
    "tiled": "f32[3,5]{1,0:T(2,2)}",
    "two-level": "bf16[4,8]{1,0:T(2,4)(2,1)}",
    "cropped": "bf16[4090,11000]{1,0:T(8,128)(2,1)}",
    "partition": partition((5, 7), counts=(2, 3)),
}

if __name__ == "__main__":
    for name, subject in PICTURES.items():
        Path(__file__).with_name(f"{name}.svg").write_text(draw_svg(subject), newline="\n")
