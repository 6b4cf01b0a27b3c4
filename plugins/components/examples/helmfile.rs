use belay_helmfile as _;
