import js from '@eslint/js';

// tsc knows the globals of both the browser and Node, and reports any name that is not defined.
export default [js.configs.recommended, { rules: { 'no-undef': 'off' } }];
