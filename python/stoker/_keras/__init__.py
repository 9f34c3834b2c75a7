"""Datasets and the device in Keras. hook.py applies the other modules as Keras loads, so those that
it applies import no Keras at their top. private.py lists the private names of Keras that we use."""
