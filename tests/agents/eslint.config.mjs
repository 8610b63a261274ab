import js from '@eslint/js';

const names = ['Buffer', 'console', 'performance', 'process', 'setTimeout'];

export default [
  js.configs.recommended,
  { languageOptions: { globals: Object.fromEntries(names.map((name) => [name, 'readonly'])) } },
];
