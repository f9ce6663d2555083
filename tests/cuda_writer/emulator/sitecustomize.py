"""With this folder on PYTHONPATH, the emulator stands in for the `nvrtc` device."""

import os

from slangkit import devices
from slangkit.devices import catalog

devices.__path__.append(os.path.dirname(__file__))
catalog.TRAITS["nvrtc"] = catalog.Traits("emulator.Emulator", "install g++")
