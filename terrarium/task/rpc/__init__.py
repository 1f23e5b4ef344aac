"""Remote procedure calls to a Python candidate in the sandbox.

`protocol` defines the messages and the client's loop, and `server` the candidate's loop. There are two pairs
of client and server, which differ in the values that they can transfer:

- `calls` and `server.FunctionServer`: JSON values and arrays, for `call_python` and `python_session`.
- `proxy` and `object_server`: also the types in `values` and remote objects, for an external evaluator that
  runs in a second sandbox. `relay` starts the two sandboxes, and `channel` connects them. `generators` shares
  their random generators, and `probes` alters results in a trial.

Every module except `calls` and `relay` also runs on the sandbox's interpreter, so it may use only the
standard library of Python 3.10 and NumPy.
"""
