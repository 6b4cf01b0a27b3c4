image: busybox:1.37
greeting: Welcome to the shop
