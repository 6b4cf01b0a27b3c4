# The size of its volume. Without one, its data goes with its pod.
storage: ""
