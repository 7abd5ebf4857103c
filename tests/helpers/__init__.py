"""What the tests share: writers of inputs, a stand-in for the Hub, and the fuzzer."""
