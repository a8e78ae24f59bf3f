// gsplat includes this, but needs only what NVRTC has built in.
