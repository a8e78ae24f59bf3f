ego: {shift: {left: 2}}
