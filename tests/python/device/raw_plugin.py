"""Calls the plugin without jaxlib, which would rewrite or refuse the bytecode before we saw it."""

import ctypes

import numpy as np

from stoker import _core

SLOTS = {
    "Error_Destroy": 0,
    "Error_Message": 1,
    "Client_Create": 10,
    "Client_LookupDevice": 17,
    "Client_Compile": 20,
    "Client_BufferFromHostBuffer": 22,
    "LoadedExecutable_Destroy": 50,
    "LoadedExecutable_Execute": 55,
    "Buffer_Destroy": 58,
    "Buffer_ToHostBuffer": 70,
}
WORDS_BEFORE_SLOTS = 5
ELEMENT_TYPES = {"bool": 1, "int32": 4, "float32": 11}


class PluginError(Exception):
    pass


def words(*values):
    """An array of 64-bit words, in which a ctypes object stands for its address."""
    values = [v if isinstance(v, int) else ctypes.addressof(v) for v in values]
    return (ctypes.c_uint64 * len(values))(*values)


def struct(*fields):
    return words(8 * (len(fields) + 2), 0, *fields)


class RawPlugin:
    def __init__(self):
        entry = ctypes.CDLL(_core.__file__).GetPjrtApi
        entry.restype = ctypes.POINTER(ctypes.c_uint64)
        self.table = entry()
        self.client = self.call("Client_Create", *[0] * 7)[-1]
        self.device = self.call("Client_LookupDevice", self.client, 0, 0)[-1]

    def invoke(self, name, args):
        function = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_void_p)
        return function(self.table[WORDS_BEFORE_SLOTS + SLOTS[name]])(args)

    def call(self, name, *fields):
        args = struct(*fields)
        if error := self.invoke(name, args):
            text = struct(error, 0, 0)
            self.invoke("Error_Message", text)
            message = ctypes.string_at(*text[-2:]).decode(errors="replace")
            self.invoke("Error_Destroy", struct(error))
            raise PluginError(message)
        return args[2:]

    def compile(self, bytecode):
        code, kind = ctypes.create_string_buffer(bytecode), ctypes.create_string_buffer(b"mlir")
        program = struct(code, len(bytecode), kind, 4)
        return self.call("Client_Compile", self.client, program, 0, 0, 0)[-1]

    def check(self, bytecode):
        self.call("LoadedExecutable_Destroy", self.compile(bytecode))

    def upload(self, array):
        array = np.array(array, order="C")
        tensor = array.ctypes.data, ELEMENT_TYPES[array.dtype.name], words(*array.shape), array.ndim
        placement = 0, 0, 0, self.device, 0, 0
        return self.call("Client_BufferFromHostBuffer", self.client, *tensor, *placement, 0, 0)[-1]

    def run(self, bytecode, args, like):
        """The program's results, which have the shapes and types of the arrays in `like`."""
        executable = self.compile(bytecode)
        inputs, outputs = words(*map(self.upload, args)), words(*[0] * len(like))
        options = struct(*[0] * 7)
        lists = words(inputs), 1, len(args), words(outputs)
        self.call("LoadedExecutable_Execute", executable, options, *lists, 0, 0)
        results = [np.empty(np.shape(array), array.dtype) for array in like]
        for buffer, result in zip(outputs, results, strict=True):
            self.call("Buffer_ToHostBuffer", buffer, 0, result.ctypes.data, result.nbytes, 0)
        for buffer in [*inputs, *outputs]:
            self.call("Buffer_Destroy", buffer)
        self.call("LoadedExecutable_Destroy", executable)
        return results
