"""Keras on the device. stoker/data/_keras_hook.py applies these modules as Keras loads, so none
of them imports Keras at its top."""
