// When a fragment shader is tested alone, grid.py appends its vertex shader to this file.
