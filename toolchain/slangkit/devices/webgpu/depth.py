"""Fills a depth32float texture by drawing into it, since WebGPU allows no copy to one."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slangkit.devices.protocol import Bytes

_CODE = """
@group(0) @binding(0) var depths: texture_2d<f32>;

@vertex fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
    return vec4f(f32(corner & 1) * 4 - 1, f32(corner & 2) * 2 - 1, 0, 1);
}

@fragment fn copy(@builtin(position) pixel: vec4f) -> @builtin(frag_depth) f32 {
    return textureLoad(depths, vec2u(pixel.xy), 0).x;
}
"""


class DepthWriter:
    def __init__(self, device: Any) -> None:
        self._device = device

    @cached_property
    def _pipeline(self) -> Any:
        module = self._device.create_shader_module(code=_CODE)
        return self._device.create_render_pipeline(
            layout="auto",
            vertex={"module": module, "entry_point": "cover"},
            fragment={"module": module, "entry_point": "copy", "targets": []},
            depth_stencil={
                "format": "depth32float",
                "depth_write_enabled": True,
                "depth_compare": "always",
            },
        )

    def write(self, texture: Any, level: int, width: int, data: Bytes) -> None:
        """`data` has every layer of that level."""
        device, layers = self._device, data.reshape(texture.depth_or_array_layers, -1)
        size = (width, layers.shape[1] // (4 * width), 1)
        source = device.create_texture(
            size=size, format="r32float", usage="TEXTURE_BINDING|COPY_DST"
        )
        group = device.create_bind_group(
            layout=self._pipeline.get_bind_group_layout(0),
            entries=[{"binding": 0, "resource": source.create_view()}],
        )
        for layer, depths in enumerate(layers):
            device.queue.write_texture(
                {"texture": source}, depths, {"bytes_per_row": 4 * width}, size
            )
            view = texture.create_view(
                dimension="2d",
                base_mip_level=level,
                mip_level_count=1,
                base_array_layer=layer,
                array_layer_count=1,
            )
            encoder = device.create_command_encoder()
            render = encoder.begin_render_pass(
                color_attachments=[], depth_stencil_attachment=depth_attachment(view)
            )
            render.set_pipeline(self._pipeline)
            render.set_bind_group(0, group)
            render.draw(3)
            render.end()
            device.queue.submit([encoder.finish()])


def depth_attachment(view: Any) -> dict[str, Any]:
    return {"view": view, "depth_load_op": "load", "depth_store_op": "store"}
