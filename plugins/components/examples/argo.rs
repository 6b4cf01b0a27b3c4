use belay_argo as _;
