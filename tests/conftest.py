import signal

# A shell starts a background job deaf to Ctrl-C, and the tests that interrupt a run would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):  # nohup ignores it, and so would the commands under test
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
