"""Running the network: OpenVINO on the CPU, torch on a GPU."""
