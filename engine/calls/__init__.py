"""The life of a call: its checks, its tries and its verification."""
