"""What a worker and its supervisor share: memory that outlives the worker."""

import ctypes


class Vitals(ctypes.Structure):
    _fields_ = (
        ("beats", ctypes.c_uint64),  # grows while the worker makes progress
        ("started", ctypes.c_bool),  # it is serving, or is waiting for Redis
        ("waiting", ctypes.c_bool),  # it cannot work until Redis or a model is mended
        ("configured", ctypes.c_bool),  # a worker in this slot has stored the settings
        ("in_hand", ctypes.c_char * 256),  # the one entry that it is working on alone
    )

    beats: int
    started: bool
    waiting: bool
    configured: bool
    in_hand: bytes

    @property
    def counter(self) -> ctypes.c_uint64:
        """``beats``, for a client to count its exchanges in."""
        return ctypes.c_uint64.from_buffer(self)
