import os

# Ray reads this at import. It makes a local cluster use the loopback address.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
