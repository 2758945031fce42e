"""Write the photographs for training to the directory in the first argument. None has text.

The second argument is a directory under which these Debian packages are unpacked: lomiri-wallpapers-16.04,
lomiri-wallpapers-20.04, mate-backgrounds and opencv-doc.
"""

import sys
from pathlib import Path

import pydicom
import skimage.data
from PIL import Image

from visword.images.decoding import decode_image

SCIKIT_IMAGE_NAMES = (
    *("astronaut", "brick", "camera", "cell", "chelsea", "coffee", "coins", "grass", "gravel", "hubble_deep_field"),
    *("immunohistochemistry", "microaneurysms", "moon", "retina", "rocket"),
)
DEBIAN_PATTERNS = (
    *("Dragonfly*", "Picture_1A*", "Wine_by*", "*_Berasategi", "*_Engelhardt", "Elephants", "Aqua", "Dune", "Garden"),
    *("GreenMeadow", "LadyBird", "RainDrops", "TwoWings", "YellowFlower", "aero1", "aloeL", "baboon", "building"),
    *("butterfly", "fruits", "home", "leuven?", "pca_test1", "squirrel_cls", "starry_night"),
)
MAX_SIDE = 1000
PYDICOM_NAMES = ("CT_small", "J2K_pixelrep_mismatch", "JPEG2000", "examples_overlay")

if __name__ == "__main__":
    (directory := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    sources = {name: getattr(skimage.data, name)() for name in SCIKIT_IMAGE_NAMES}
    sources |= {name: Path(pydicom.__file__).parent / f"data/test_files/{name}.dcm" for name in PYDICOM_NAMES}
    sources |= {path.stem: path for pattern in DEBIAN_PATTERNS for path in Path(sys.argv[2]).rglob(f"{pattern}.jpg")}
    for name, source in sources.items():
        image = Image.fromarray(decode_image(source).pixels)
        image.thumbnail((MAX_SIDE, MAX_SIDE))
        image.save(directory / f"{name}.png")
