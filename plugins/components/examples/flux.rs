use belay_flux as _;
