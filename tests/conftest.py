import signal

# A shell starts a background job deaf to Ctrl-C, and the tests that interrupt a run would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
